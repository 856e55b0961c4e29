Import:
  - configs/cmil/metafile.yml
  - configs/memory/metafile.yml
  - configs/negative_mining/metafile.yml
  - configs/pisa/metafile.yml
  - configs/s4od/metafile.yml
