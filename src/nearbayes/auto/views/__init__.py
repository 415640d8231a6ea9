"""The classifiers that the pool combines. `protocol.py` says what each must do."""
