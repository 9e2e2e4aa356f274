// The whole operator library.
#pragma once

#include "ops/activation.h"
#include "ops/convolution.h"
#include "ops/creation.h"
#include "ops/elementwise.h"
#include "ops/indexing.h"
#include "ops/linear_algebra.h"
#include "ops/normalization.h"
#include "ops/pooling.h"
#include "ops/quantization.h"
#include "ops/reduction.h"
#include "ops/resize.h"
#include "ops/scattering.h"
#include "ops/segment.h"
#include "ops/shape.h"
#include "ops/slicing.h"
#include "ops/transcendental.h"
