"""What every stage needs: errors, limits, text files, progress, threads and checkpoints."""
