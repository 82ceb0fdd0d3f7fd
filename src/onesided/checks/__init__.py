"""What every policy and every model must do, as checks that users can run on their own."""
