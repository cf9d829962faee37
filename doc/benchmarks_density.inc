Outliers
--------

``anomalies.py --data FOLDER`` fits each method to 50 good images. It reads ``mnist.npz`` and
``fashion.npz`` (Xiao, Rasul and Vollgraf), where each class in turn is the good one against the first
600 test images. It also reads ``solar_cells.npz`` (ELPV, by Buerhop-Lutz, Deitsch and others; 64×64)
and ``commutators.npz`` (KolektorSDD, by Tabernik and others; 160×64), with ``good`` and ``bad`` images,
and ``masks`` for the second. DINOv2 is the small pretrained model, used in PatchCore's manner.

.. csv-table:: ROC AUC
   :header: Task, sksrt, PCA, Neighbours, DINOv2, Gaussian mixture

   Solar cells, 0.93, 0.90, 0.88, 0.94,
   Commutators, 0.90, 0.43, 0.41, 0.83,
   "Commutators, over the bad images' pixels", 0.945, , , ,
   MNIST, 0.985, 0.94, 0.94, 0.88,
   Fashion, 0.947, 0.91, 0.91, 0.93,
   "``load_digits``, trained on nine whole classes", 0.992, , , , 0.991
   "A coin with a 4×4 spot, from 1, 5 or 50 images", 1.000, , , ,

The default threshold passes 98% of the new good solar cells and 94% of the commutators, and 33% and
38% of the bad ones. On those two, fitting and scoring take an eighth and a fifth of DINOv2's time.

The constants were set on synthetic defects in the good training images and in scikit-image's
photographs, on other images of MNIST and Fashion, and on another split of ``load_digits``. The two
defect sets' results were looked at several times while the design was chosen, so they may be a
little high.

Density
-------

``density.py --data FOLDER`` gives these figures. First is the mean test log likelihood in nats, for
pixels binarised as above 127, with the classes pooled. The peers' figures were measured separately on
the same splits, and the script does not run them. The circuit is libcirkit 0.3.1's quad-graph with
32 units.

.. csv-table::
   :header: Training images, sksrt, Circuit, Chow-Liu tree, Bernoulli mixture

   "USPS, 200", −62.2, −75.5, −83.3, −96.2
   "USPS, 7,291", −55.5, −58.0, −79.1, −76.9
   "MNIST, 1,000", −90.2, −105.1, −124.2, −153.6

.. csv-table:: Grey levels
   :header: Training images, Bits a test pixel, Saved size

   "Fashion, 2,000", 3.39, 32 MB
   "Solar cells, 50", 4.15, 9 MB

Imputation learns from 500 images, and fills 30% of each of 200 test images. ``lit_faces.npz`` holds
Extended Yale B (Georghiades, Belhumeur and Kriegman) at 48×42.

.. csv-table:: Mean squared error of the filled levels
   :header: Holes, ``impute``, ``grammar_.impute``, ``KNNImputer``, ``inpaint_biharmonic``

   "Fashion, scattered", 467, 724, 1460, 706
   "Fashion, one block", 1797, 2411, 2394, 4652
   "Faces, scattered", 45, 151, 589, 60
   "Faces, one block", 619, 860, 771, 1809

With each class of ``load_digits`` held out in turn, the mean ROC AUC is 0.948 for ``coherence`` and
0.842 for ``score_samples``.
