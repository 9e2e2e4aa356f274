cmake_minimum_required(VERSION 3.25)
project(tenfold VERSION 0.1.0 LANGUAGES C CXX)
