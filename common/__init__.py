"""What every stage needs: errors, limits, text files, progress, threads, checkpoints. Private."""
