from orsa_gym.models.interface.model import SlotModel as SlotModel
from orsa_gym.models.interface.model import write_model as write_model
from orsa_gym.models.interface.tensors import Batch as Batch
from orsa_gym.models.interface.tensors import Memory as Memory
