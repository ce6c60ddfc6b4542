"""What `import seq2lab` offers to programs and notebooks: `train`, `Run`, `Translator` and `compare`."""

import warnings

# In a notebook, importing Lightning would ask for ipywidgets. Our progress bars are text, and need none.
warnings.filterwarnings("ignore", "IProgress not found")
