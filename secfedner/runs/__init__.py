"""What a run stores: its folder, inputs, checkpoint, result, analysis and gains."""
