"""The parts of `benches/report.py`."""
