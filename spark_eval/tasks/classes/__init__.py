"""What the binary, multiclass and multilabel tasks share."""
