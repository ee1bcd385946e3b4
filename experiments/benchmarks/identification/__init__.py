"""SparseNARX beside linear ARX, fastcan and SysIdentPy, by free-run error on test records."""
