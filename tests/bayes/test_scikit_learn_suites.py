"""scikit-learn's own checks, and its installed Naive Bayes tests with our classes swapped in."""

import os
import re
import subprocess
import sys

from sklearn.utils.estimator_checks import parametrize_with_checks

import nearbayes

NAMES = ["BernoulliNB", "CategoricalNB", "ComplementNB", "GaussianNB", "MultinomialNB"]
ESTIMATORS = [getattr(nearbayes, name)() for name in [*NAMES, "MixedNB"]] + [
    nearbayes.MultinomialNB(alpha="auto")
]

# docs/naive-bayes.md lists these under "Differences from scikit-learn".
INTENDED = {
    "test_NB_partial_fit_no_first_classes": "classes need not be declared, and may grow",
    "test_discretenb_provide_prior": "the same",
    "test_categoricalnb": "negative numbers are categories like any other",
    "test_check_accuracy_on_digits": "var_smoothing is a share of each column's own variance",
    "test_gnb_check_update_with_no_data": "it calls a private method",
}

SWAP = f"""
import sys, pytest, nearbayes, sklearn.naive_bayes as theirs
for name in {NAMES}:
    setattr(theirs, name, getattr(nearbayes, name))
sys.exit(pytest.main(["--pyargs", "sklearn.tests.test_naive_bayes", "-q", "-rf", "--tb=line"]))
"""


@parametrize_with_checks(ESTIMATORS)
def test_estimator_checks(estimator, check):
    check(estimator)


def test_their_tests_fail_only_where_we_mean_to_differ(tmp_path):
    run = subprocess.run(
        [sys.executable, "-c", SWAP],
        cwd=tmp_path,
        env=os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"},
        capture_output=True,
        text=True,
    )
    assert set(re.findall(r"^FAILED \S*::(\w+)", run.stdout, re.M)) == set(INTENDED), run.stdout
    assert int(re.search(r"(\d+) passed", run.stdout)[1]) > 50
