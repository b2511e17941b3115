"""The model toolchain: conversion, evaluation and training."""
