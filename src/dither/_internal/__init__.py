"""Everything but the public names. Nothing here is kept between versions."""
