"""Custom plans and audits from Python, which `dither.experimental` offers."""
