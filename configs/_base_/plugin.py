custom_imports = dict(imports=["mmwsod"])
