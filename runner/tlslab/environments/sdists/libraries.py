"""The C libraries that the lab supplies to builds, and the signs by which a build asks for one."""

import re

# By conda-forge's name: its headers, its configuration programs, and its names for the linker.
_SIGNS = {
    "bzip2": "bzlib.h libbz2",
    "c-ares": "ares.h libcares",
    "cyrus-sasl": "sasl/sasl.h libsasl2",
    "expat": "expat.h libexpat",
    "freetype": "ft2build.h libfreetype",
    "gmp": "gmp.h libgmp",
    "jansson": "jansson.h libjansson",
    "krb5": "krb5.h gssapi/gssapi.h krb5-config libkrb5 libgssapi_krb5",
    "libcurl": "curl/curl.h curl-config libcurl",
    "libev": "ev.h libev",
    "libevent": "event.h event2/event.h libevent",
    "libffi": "ffi.h libffi",
    "libjpeg-turbo": "jpeglib.h libjpeg",
    "libmaxminddb": "maxminddb.h libmaxminddb",
    "libmemcached": "libmemcached/memcached.h libmemcached",
    "libpng": "png.h libpng",
    "libpq": "libpq-fe.h pg_config libpq",
    "librdkafka": "librdkafka/rdkafka.h librdkafka",
    "libsodium": "sodium.h libsodium",
    "libssh2": "libssh2.h libssh2",
    "libuuid": "uuid/uuid.h libuuid",
    "libuv": "uv.h libuv",
    "libxml2": "libxml/xmlversion.h libxml/parser.h libxml/tree.h xml2-config libxml2",
    "libxslt": "libxslt/xslt.h xslt-config libxslt",
    "lz4-c": "lz4.h liblz4",
    "mysql-devel": "mysql.h mysql_config mariadb_config mysqlclient libmysqlclient",
    "openldap": "lber.h ldap.h libldap",
    "pcre": "pcre.h pcre-config libpcre",
    "pcre2": "pcre2.h pcre2-config",
    "snappy": "snappy-c.h snappy.h libsnappy",
    "sqlite": "sqlite3.h libsqlite3",
    "unixodbc": "sql.h odbc_config libodbc",
    "xz": "lzma.h liblzma",
    "yaml": "yaml.h libyaml",
    "zeromq": "zmq.h libzmq",
    "zlib": "zlib.h libz",
    "zstd": "zstd.h libzstd",
}
_LIBRARY = {sign: name for name, signs in _SIGNS.items() for sign in signs.split()}
# From 2.14 on, conda-forge keeps its headers in a package of another name.
_SPECS = {"libxml2": "libxml2 <2.14"}
# What a build says of a library that is too new for it, and the packages to give it then.
_TOO_NEW = {"could not determine PostgreSQL version": ("libpq <10", "postgresql <10")}

ALWAYS = ("libxcrypt", "zlib")
"""Any machine with a compiler has these. Python.h itself includes crypt.h, up to 3.8."""


def providing(signs: list[str]) -> list[str]:
    """Return the libraries that have these headers, programs or linker names."""
    names = (_LIBRARY[sign] for sign in signs if sign in _LIBRARY)
    return [_SPECS.get(name, name) for name in dict.fromkeys(names)]


def older_ones(log: str) -> list[str]:
    """Return the earlier versions of libraries that a build's output asks for."""
    return [spec for sign, specs in _TOO_NEW.items() if sign in log for spec in specs]


def named_in(script: str) -> list[str]:
    """Return the libraries whose header or program a build script names. A bare name is too weak a sign."""
    words = re.findall(r"[\w/-]+(?:\.h\b)?", script)
    return providing([word for word in words if word.endswith((".h", "config"))])
