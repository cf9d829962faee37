"""Every speed benchmark, with the peers in the same process. Choose some with --parts.

The part "classes" needs --data, and "earlier" needs that and --earlier FOLDER.
"""

import estimator_speed
import kernel_speed
import quadtree_speed
from common import arguments

if __name__ == "__main__":
    everything = "segmenter,kernels,methods,jobs,scale"
    options = arguments(__doc__, parts=everything, earlier="")
    for part in options.parts.split(","):
        print(f"\n== {part}", flush=True)
        if part in ("segmenter", "kernels"):
            (quadtree_speed if part == "segmenter" else kernel_speed).main()
        else:
            getattr(estimator_speed, part)(options)
