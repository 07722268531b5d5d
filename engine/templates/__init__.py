"""Templates: `analysis` says what one needs, `renderer` renders it."""
