"""Multiple imputation: chained equations, completed tables and pooling."""
