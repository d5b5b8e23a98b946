"""The training objectives: supervised fine-tuning, optimal transport and GRPO."""
