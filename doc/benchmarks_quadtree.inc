Segmenter: method
-----------------

Every figure is for one core of an AMD EPYC, with defaults but for the parameter named, after
compilation. Except for textures, the prior is fitted on four photographs that come with
scikit-image, none of which is scored. ``FOLDER`` holds PNG images in ``kodak`` (the 12
odd-numbered ones, of which the green planes are used), ``waterloo1`` and ``waterloo2``.

.. code-block:: console

   $ python examples/benchmarks/quadtree.py --data FOLDER --parts textures,coding,segment,scattered,holes
   $ python examples/benchmarks/quadtree_speed.py --parts large,methods,batches,jobs

Texture segmentation
--------------------

Ten mosaics of 256×256 pixels, each six Voronoi cells of brick, grass and gravel with equal mean and
contrast. Times include fitting. The texture model's constants were chosen on other mosaics, of
these textures and of others.

.. csv-table::
   :header: Method, Mean adjusted Rand index, Worst, Seconds an image

   ``n_textures=3``, 0.928, 0.88, 0.46
   Gabor energies and k-means, 0.461, 0.32, 0.79

Lossless code length
--------------------

``code_length`` computes a length, while the peers also write a file. JPEG XL runs at effort 9.

.. csv-table::
   :header: Kodak green planes, ``code_length``, JPEG XL, JPEG-LS

   Mean bits a pixel, 4.066, 4.175, 4.346
   Seconds an image, 0.38, 0.53,

The code is the shortest of the three on all 12 planes. On the Waterloo images it loses to JPEG XL
on graphics, and on bird, frog, mountain and washsat, which leave many grey levels unused.

.. csv-table:: Bits a pixel
   :header: Waterloo image, ``code_length``, JPEG XL, JPEG-LS

   bird, 3.210, 2.861, 3.477
   bridge, 5.616, 5.831, 5.796
   camera, 4.062, 4.183, 4.319
   circles, 0.626, 0.068, 0.158
   crosses, 0.605, 0.024, 0.391
   goldhill1, 5.169, 5.378, 5.287
   horiz, 0.142, 0.013, 0.099
   slope, 1.072, 0.990, 1.577
   squares, 0.086, 0.008, 0.083
   text, 3.937, 0.103, 1.637
   barb, 4.010, 4.483, 4.735
   boat, 4.012, 4.148, 4.251
   frog, 5.937, 3.759, 6.050
   goldhill2, 4.534, 4.634, 4.713
   mandrill, 5.736, 5.927, 6.038
   mountain, 6.213, 5.014, 6.423
   peppers2, 4.262, 4.404, 4.490
   washsat, 4.201, 1.904, 4.131
   zelda, 3.681, 3.863, 4.007

Inpainting
----------

Mean PSNR over the whole of each Kodak plane, beside ``skimage.restoration.inpaint_biharmonic``.
``inpaint`` is better on every plane, and slower.

.. csv-table::
   :header: Loss, ``inpaint``, Biharmonic

   Half of the pixels at random, 33.9 dB in 5.0 s, 31.4 dB in 1.3 s
   300 holes of 8×8 at random, 39.7 dB in 0.9 s, 36.7 dB in 0.04 s

Segmenter: speed and memory
---------------------------

With ``n_neighbors=4``, ``segment`` takes 3.4 ms on four images of 512×512. SLIC with 500 segments
takes 92 ms, which is 27 times as long (24 to 33 by image). Peak memory here is that of the whole
process, of which about 300 MB is Python, the libraries and the fit.

.. csv-table::
   :header: Image, ``n_neighbors``, Seconds, Nanoseconds a pixel, Peak MB

   512×512, 4, 0.004, 14, 316
   2048×2048, 4, 0.055, 13, 333
   8192×8192, 4, 0.96, 14, 978
   8192×8192, 12, 3.8, 57, 1022

With defaults, on grey images, in milliseconds. The last column is what the call allocates.

.. csv-table::
   :header: Call, 1 of 8×8, 10000 of 8×8, 100 of 112×112, 1 of 512×512, 1 of 4096×4096, Its peak MB

   ``fit``, 17, 940, 960, 950, 1100, 66
   ``fit`` with 3 textures, 36, 1300, 1400, 1400, 1500, 66
   ``transform`` to depths, 0.28, 66, 67, 13, 800, 110
   ``transform`` to features, 0.31, 74, 69, 14, 790, 118
   ``transform`` to textures, 0.66, 120, 130, 21, 3200, 75
   ``score_samples``, 0.18, 47, 51, 11, 630, 41
   ``sample``, 0.14, 43, 76, 17, 940, 157
   ``segment``, 0.28, , , 15, 930, 150
   ``code_length``, 0.15, , , 250, 21000, 157
   ``inpaint`` of 20 holes, 7.1, , , 380, 8800, 604

With ``n_jobs=2``, ``transform``, ``score_samples`` and ``segment`` on one large image are 1.8 to 1.9
times as fast, and ``fit`` 1.3 times. A call has a fixed cost of 0.2 to 0.3 ms, which dominates on a lone small image. On 1,000 and
10,000 memory-mapped images of 64×64, ``fit`` allocates 65 MB both times, and ``score_samples``
5.4 and 5.5 MB.
