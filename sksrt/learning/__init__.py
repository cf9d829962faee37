"""Learning a given grammar from images: the training set, EM and calibration."""
