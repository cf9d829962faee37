Segmenter: method
-----------------

Every figure is for defaults but for the parameter named. Except for textures, the prior is fitted
on four photographs that come with scikit-image, none of which is scored. ``FOLDER`` holds
``outex.npz``, and PNG images in ``kodak`` (the 12 odd-numbered ones), ``waterloo1`` and
``waterloo2``.

.. code-block:: console

   $ python examples/benchmarks/quadtree.py --data FOLDER --earlier UNPACKED_RELEASE
   $ python examples/benchmarks/quadtree_speed.py --parts large,methods,batches,jobs

Texture segmentation
--------------------

Outex is 17 mosaics of 512×512 pixels, each of five textures. The others are ten mosaics of 256×256,
each six Voronoi cells of brick, grass and gravel with equal mean and contrast. Scribbles are one
stroke of up to 60×3 pixels in each region. The texture model's constants were tuned on other
mosaics, but errors on Outex also guided its design and the last choice of weights.

.. csv-table::
   :header: Mosaics, Measure, Ours, Peer

   Outex, "Adjusted Rand index, count given", 0.966, "0.77, PCA-MS as published"
   Outex, "Adjusted Rand index, count found", 0.935,
   Outex, Pixels right from scribbles, 98.6%, "49%, a random forest"
   "Brick, grass, gravel", "Adjusted Rand index, count given", 0.945, "0.461, Gabor energies and k-means"
   "Brick, grass, gravel", "Adjusted Rand index, count found", 0.937,

``"auto"`` counts 11 of the Outex mosaics right, and is out by one on the other six.

Lossless code length
--------------------

``code_length`` computes a length, while the peers also write a file. JPEG XL runs at effort 9. On
the Kodak images, ``code_length`` is the shortest of the three on every one.

.. csv-table:: Bits a value
   :header: Images, ``code_length``, JPEG XL, JPEG-LS

   "Kodak green planes, mean", 3.930, 4.175, 4.346
   "Kodak in colour, mean", 2.716, 2.864, 4.359
   Waterloo bird, 2.691, 2.861, 3.477
   Waterloo bridge, 5.532, 5.831, 5.796
   Waterloo camera, 3.976, 4.183, 4.319
   Waterloo circles, 0.033, 0.068, 0.158
   Waterloo crosses, 0.014, 0.024, 0.391
   Waterloo goldhill1, 5.057, 5.378, 5.287
   Waterloo horiz, 0.006, 0.013, 0.099
   Waterloo slope, 0.861, 0.990, 1.577
   Waterloo squares, 0.003, 0.008, 0.083
   Waterloo text, 0.244, 0.103, 1.637
   Waterloo barb, 3.927, 4.483, 4.735
   Waterloo boat, 3.857, 4.148, 4.251
   Waterloo frog, 3.565, 3.759, 6.050
   Waterloo goldhill2, 4.438, 4.634, 4.713
   Waterloo mandrill, 5.643, 5.927, 6.038
   Waterloo mountain, 4.494, 5.014, 6.423
   Waterloo peppers2, 4.173, 4.404, 4.490
   Waterloo washsat, 1.775, 1.904, 4.131
   Waterloo zelda, 3.625, 3.863, 4.007

Inpainting
----------

Mean PSNR over the whole of each Kodak green plane, beside OpenCV's ``INPAINT_FSR_FAST``.

.. csv-table::
   :header: Loss, Planes, ``inpaint``, FSR_FAST

   Half of the pixels at random, Every fourth, 33.8 dB, 31.9 dB
   300 holes of 8×8 at random, All, 39.9 dB, 39.0 dB

Segmenter: speed and memory
---------------------------

These are from ``--parts ratios``. Below the first row, images are Kodak's.

.. csv-table::
   :header: Job, Peer, Our time over the peer's

   Fit and segment an Outex mosaic, Release 0.1.0, 0.42
   ``code_length`` of a green plane, JPEG XL, 0.76
   ``code_length`` in colour, JPEG XL, 0.76
   ``inpaint`` of holes, FSR_FAST, 0.53
   ``inpaint`` of scattered losses, FSR_FAST, 0.21

``segment`` without textures takes time linear in the pixels. Peak memory here is that of the whole
process, of which about 300 MB is Python, the libraries and the fit.

.. csv-table::
   :header: Image, ``n_neighbors``, Seconds, Nanoseconds a pixel, Peak MB

   512×512, 4, 0.006, 23, 306
   2048×2048, 4, 0.082, 20, 324
   8192×8192, 4, 1.4, 21, 932
   8192×8192, 12, 4.3, 64, 1002
