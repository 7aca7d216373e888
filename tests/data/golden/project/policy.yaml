min_dar: 0.5
min_tar_seq: 0.25
max_gap: 0.75
min_tar_strong: 0.125
require_complete: false
