min_dar: 1.0
min_tar_seq: 0.99
