# The one recipe for every environment. No registry is needed, and nothing is fetched here: the
# runner downloads and checks each file, and hands it over inside base.tar or layer.tar.
#
# An image is `base` with `layer` applied once for each of the system, the interpreter, the packages
# and the probe. Each result is tagged by its content and becomes the next PARENT, so that images
# share their lower layers and a change rebuilds only the layers above it.
ARG PARENT=base

FROM scratch AS base
# /etc, and writable /tmp, /home/lab, /lab and /ca.
ADD base.tar /
ENV PATH=/opt/env/bin:/usr/bin:/bin HOME=/home/lab LANG=C.UTF-8
USER 1000:1000
WORKDIR /lab

FROM ${PARENT} AS layer
ADD layer.tar /

FROM layer AS interpreter
# ctypes.util.find_library reads what ldconfig writes.
RUN /sbin/ldconfig -X && /opt/env/bin/python /opt/prepare.py stdlib
