from seq2lab.tracking.loggers import MetricsFile as MetricsFile
