"""What every layer needs: errors, array types, compilation and safe writing of files."""
