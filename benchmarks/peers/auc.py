"""AUC on the real rows of gradient boosting trained on the synthetic ones: auc.py REAL SYNTHETIC

The target is the last column.
"""

import sys

import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import roc_auc_score

real, made = map(pd.read_csv, sys.argv[1:])
*features, target = real.columns
made = made.dropna(subset=target)
model = HistGradientBoostingClassifier(random_state=0).fit(made[features], made[target])
print(roc_auc_score(real[target], model.predict_proba(real[features])[:, 1]))
