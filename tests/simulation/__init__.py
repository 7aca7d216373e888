"""The real coordinator and worker, on a virtual clock, among faults drawn from a seed."""
