from seq2lab.tracking.loggers import WandbLogger as WandbLogger
