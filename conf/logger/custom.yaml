# Any Lightning logger, as in +logger._target_=lightning.pytorch.loggers.CSVLogger +logger.save_dir=logs.
{}
