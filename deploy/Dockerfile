# From the repository's root: docker build --file deploy/Dockerfile --tag feedline .

# Workers need the trainer's minor version of Python.
ARG PYTHON_VERSION=3.14
FROM python:${PYTHON_VERSION}-slim

ENV PIP_NO_CACHE_DIR=1 PIP_ROOT_USER_ACTION=ignore PYTHONUNBUFFERED=1

ARG EXTRAS=all
RUN --mount=type=bind,target=/source \
    pip install "/source[${EXTRAS}]" --requirement /source/deploy/requirements.txt

# A new volume takes its owner and its mode from the folder that it covers.
RUN useradd --uid 10001 --create-home feedline \
    && install -d -o feedline -g feedline -m 700 /etc/feedline /var/lib/feedline
USER 10001
WORKDIR /home/feedline

ENTRYPOINT ["feedline"]
CMD ["--help"]
