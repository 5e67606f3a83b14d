"""The recognition methods: arrays in, arrays out."""
