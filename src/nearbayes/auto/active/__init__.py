"""Active learning: which rows to label next, and the accuracy that such labels give."""
