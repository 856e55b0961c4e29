Collections:
  - Name: Self-organizing memory
    Paper:
      URL: https://arxiv.org/abs/1906.12028
      Title: Learning from Web Data with Self-Organizing Memory Module
    README: configs/memory/README.md

Models:
  - Name: memory_dinov2-s_web
    In Collection: Self-organizing memory
    Config: configs/memory/memory_dinov2-s_web.py
