"""What every method shares: the meaning of columns, designs, the sample, results and errors."""
