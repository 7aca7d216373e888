from dfah.cli import _script

if __name__ == "__main__":
    _script()
