"""Find floating litter in drone, bridge and boat imagery.

Importing this package is cheap. `import mmfloat.engine` registers every component with MMYOLO.
"""

__version__ = "0.1.0"
