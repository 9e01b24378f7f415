"""freqjax's ops and modules, timed beside two PyTorch baselines. Run `python -m benchmarks`."""
