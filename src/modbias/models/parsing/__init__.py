"""Reading which option a reply in words chooses."""
