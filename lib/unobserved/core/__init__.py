"""What every method shares: tables in, designs, conditional normals, results and errors."""
