"""Spoofing-aware speaker verification, from corpus to decision."""
