# From the repository's root:
#   docker build -f deploy/Dockerfile -t raymill .                     NVIDIA GPUs only
#   docker build -f deploy/Dockerfile -t raymill:cpu --target cpu .    with PoCL: runs anywhere
# BASE is Debian 12 or Ubuntu 24.04, or an image made from one.
ARG BASE=debian:12-slim

# Debian 12 has no LASzip, so it comes from conda-forge.
FROM mambaorg/micromamba:2 AS laszip
RUN micromamba create --yes --quiet --no-deps --prefix /tmp/laszip --channel conda-forge laszip=3.4.3

FROM ${BASE} AS build
COPY --from=laszip /tmp/laszip /opt/laszip
WORKDIR /source
COPY tools/install-packages tools/packages.txt tools/
RUN tools/install-packages build && apt-get install -y -qq --no-install-recommends make
COPY . .
RUN make install DESTDIR=/install CFLAGS=-O2 LDFLAGS=-s LASZIP=/opt/laszip \
    && test -x /install/usr/local/bin/raymill-laz \
    && for package in libjs-three libjs-leaflet; do install -D -m 644 \
        /usr/share/doc/$package/copyright /install/usr/local/share/doc/raymill/$package.copyright; done \
    && deploy/runtime-packages /install > /runtime-packages

FROM ${BASE} AS runtime
COPY --from=build /runtime-packages /usr/local/share/raymill/runtime-packages
RUN apt-get update -qq \
    && DEBIAN_FRONTEND=noninteractive xargs -a /usr/local/share/raymill/runtime-packages \
        apt-get install -y -qq --no-install-recommends curl \
    && rm -rf /var/lib/apt/lists/* /var/cache/apt/*.bin /var/cache/apt/archives/*.deb \
    && useradd --uid 10001 --user-group --home-dir /data --shell /usr/sbin/nologin raymill \
    && install -d -o raymill -g raymill -m 700 /data
COPY --from=build /install /
COPY deploy/raymill-start deploy/raymill-health /usr/local/bin/
ENV RAYMILL_LISTEN=0.0.0.0:8080 RAYMILL_DATA=/data \
    XDG_CACHE_HOME=/data/cache POCL_CACHE_DIR=/data/cache/pocl CUDA_CACHE_PATH=/data/cache/cuda
VOLUME /data
EXPOSE 8080
HEALTHCHECK --interval=10s --timeout=5s --start-period=5m CMD ["raymill-health"]
ENTRYPOINT ["raymill-start"]

FROM runtime AS cpu
RUN apt-get update -qq \
    && DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends pocl-opencl-icd \
    && rm -rf /var/lib/apt/lists/* /var/cache/apt/*.bin /var/cache/apt/archives/*.deb
USER 10001:10001

# NVIDIA's container toolkit mounts the host's driver, but older ones do not register it. GKE mounts
# it in /usr/local/nvidia, where the loader would not look.
FROM runtime AS gpu
RUN mkdir -p /etc/OpenCL/vendors && echo libnvidia-opencl.so.1 > /etc/OpenCL/vendors/nvidia.icd
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility RAYMILL_DEVICE=gpu \
    LD_LIBRARY_PATH=/usr/local/nvidia/lib64:/usr/local/nvidia/lib
USER 10001:10001
