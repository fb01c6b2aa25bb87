"""Writing results. This sees released values only."""

from dither._internal.files.write.databases import (
    DATABASE_SUFFIXES,
    check_database,
    database_places,
    is_database,
    table_files,
    write_database,
)
from dither._internal.files.write.geojson import GEOJSON, read_geojson, write_geojson
from dither._internal.files.write.statistical_files import (
    STATISTICAL_SUFFIXES,
    require_writer,
    write_statistical,
)
from dither._internal.files.write.tables import (
    BOOK_SUFFIXES,
    TABLE_SUFFIXES,
    WORKBOOK,
    print_csv,
    read_stored,
    write_table,
)
