"""Checkpoints: saving a job's progress in a folder, and continuing from it after a restart.

Start with `checkpointer.py`, which saves and restores points: finished reduces and rounds of `iterate`. `lineage.py`
records what a point was made from, with the help of `values/` and `files/`, and `comparison.py` checks that on a
restart. `folder.py`, `manifest.py`, `journal.py` and `data_file.py` are the stored format. `work/` saves the work
inside a step. `format1.py` and `version1/` open what earlier releases have saved.
"""
