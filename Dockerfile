FROM python:3.15-slim AS build

COPY pyproject.toml README.md LICENSE /opt/source/
COPY src /opt/source/src
RUN python -m venv /opt/evenhand \
    && /opt/evenhand/bin/pip install --quiet --no-cache-dir "/opt/source[serve]"

# numba keys its cache by CPU model, and the image may run on another CPU than it was built on.
COPY docker/build_kernel_cache.py /opt/source/
RUN NUMBA_CPU_NAME=generic NUMBA_CACHE_DIR=/opt/evenhand/kernels \
    /opt/evenhand/bin/python /opt/source/build_kernel_cache.py \
    && chmod -R a+rX /opt/evenhand/kernels


FROM python:3.15-slim

COPY --from=build /opt/evenhand /opt/evenhand
COPY docker/entrypoint.sh /opt/evenhand/
RUN install -d -o 10001 -m 700 /data

ENV PATH=/opt/evenhand/bin:$PATH HOME=/data NUMBA_CPU_NAME=generic
USER 10001
WORKDIR /data
VOLUME /data
EXPOSE 8000
HEALTHCHECK --interval=15s --timeout=5s --start-period=120s \
    CMD ["python", "-c", "import http.client as h; c = h.HTTPConnection('127.0.0.1', 8000); c.request('GET', '/healthz'); raise SystemExit(c.getresponse().status != 200)"]
ENTRYPOINT ["sh", "/opt/evenhand/entrypoint.sh"]
CMD ["serve", "--host", "0.0.0.0", "--port", "8000"]
