"""Image classifiers, with torchvision's layers, initialisation, `state_dict` keys and weights."""

from plait.vision.models._api import *
from plait.vision.models.alexnet import *
from plait.vision.models.convnext import *
from plait.vision.models.efficientnet import *
from plait.vision.models.mobilenet import *
from plait.vision.models.resnet import *
from plait.vision.models.squeezenet import *
from plait.vision.models.vgg import *
from plait.vision.models.vision_transformer import *
