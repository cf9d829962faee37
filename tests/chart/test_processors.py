"""The kernels on processors with narrower vectors than this one may have."""

import os
import subprocess
import sys

import numpy as np
import pytest

from sksrt import Grammar

PROBABILITIES = [[1.0], [[[[0.2]], [[0.3]]]], [[0.1, 0.4]]]
IMAGES = np.random.default_rng(0).integers(2, size=(6, 2, 3)).tolist()
SCRIPT = f"""
import re
from llvmlite import binding
from sksrt import Grammar
from sksrt.chart.center import score_images
from sksrt.lanes.simd import LANES

print(LANES, *Grammar.from_probabilities(*{PROBABILITIES}).log_likelihood({IMAGES}))
binding.initialize_all_targets()
binding.initialize_all_asmprinters()
arm = binding.Target.from_triple("aarch64-unknown-linux-gnu").create_target_machine()
module = binding.parse_assembly(score_images.inspect_llvm(score_images.signatures[0]))
module.triple, module.data_layout = arm.triple, str(arm.target_data)
print(len(re.findall(r"fmla\\s+v\\d+\\.2d", arm.emit_assembly(module))))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="the kernels are rebuilt for Linux on ARM")
def test_four_lanes_give_the_same_scores_and_compile_for_neon(tmp_path):
    plain = {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": "", "NUMBA_CACHE_DIR": tmp_path}
    output = subprocess.check_output([sys.executable, "-c", SCRIPT], env=os.environ | plain)
    n_lanes, *scores, n_vector_products = map(float, output.split())
    expected = Grammar.from_probabilities(*PROBABILITIES).log_likelihood(IMAGES)
    np.testing.assert_allclose(scores, expected, 1e-12)
    assert n_lanes == 4 and n_vector_products > 50
