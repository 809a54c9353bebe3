cmake_minimum_required(VERSION 3.18)
project(floodline VERSION 0.1.0 LANGUAGES C)
