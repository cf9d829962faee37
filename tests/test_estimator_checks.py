import pytest
from sklearn.utils import estimator_checks, get_tags

from sksrt import SRTClassifier, SRTDensity

ESTIMATORS = [SRTClassifier(), SRTDensity()]


@estimator_checks.parametrize_with_checks(ESTIMATORS)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=str)
def test_data_frame_columns_are_checked(estimator):
    estimator_checks.check_dataframe_column_names_consistency(type(estimator).__name__, estimator)


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=str)
def test_no_tag_waives_a_check(estimator):
    tags = get_tags(estimator)
    assert tags.input_tags.two_d_array
    assert not tags.non_deterministic
    assert not (tags.classifier_tags and tags.classifier_tags.poor_score)
