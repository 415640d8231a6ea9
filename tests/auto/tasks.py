"""Tasks and candidates, for tests that look inside the default model."""

from itertools import chain

import numpy as np

from nearbayes.auto.options import Options
from nearbayes.auto.rows.examples import Examples
from nearbayes.auto.validation.task import make_task
from nearbayes.auto.views.recipes import recipe_for


def task_of(X, labels, groups=None, **options):
    options, labels = Options(**options), np.asarray(labels)
    schema = options.infer_schema(X)
    examples = Examples.of(schema.read(X), np.arange(labels.max() + 1), labels, groups=groups)
    return make_task(options, schema, examples)


def candidates(task):
    return list(chain(*recipe_for(task.options).candidates(task)))
